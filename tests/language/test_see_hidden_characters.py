import sys
import unicodedata

from plangate.common.hidden import first_hidden, reveal, segments


def test_hidden_characters_become_escapes_and_the_rest_stays():
    assert reveal("größe\u202e\0\x1b[0m\U000e0041 حجم\t😀\n") == "größe\\u202e\\u0000\\u001b[0m\\U000e0041 حجم\t😀\n"


def test_runs_tell_a_hidden_character_from_a_typed_escape():
    assert list(segments("\u200b\u2060a\\u200b")) == [("\\u200b\\u2060", True), ("a\\u200b", False)]


def test_only_visible_marks_are_left_of_unicodes_controls_formats_and_separators():
    unseen = {"Cc", "Cf", "Cs", "Zl", "Zp", "Zs"}
    suspects = (chr(code) for code in range(sys.maxunicode + 1) if unicodedata.category(chr(code)) in unseen)
    left = {character for character in suspects if not first_hidden(character)} - set(" \t\n")
    assert {unicodedata.name(character).split()[0] for character in left} == {"ARABIC", "SYRIAC", "KAITHI"}
    assert "\u061c" not in left
