"""What every committer does, in place of a model: it looks at the status, and commits until that is not pending.

A committer's arguments are its entry of `mcpServers`, the repository and the message. It prints each answer.
"""

import sys


def next_call(names, answers):
    """The tool and its arguments, or None at the end. Like a model, it chooses among the tools that it is offered."""
    repository, message = sys.argv[2:]
    if not answers:
        return _named(names, "git_status"), {"repo_path": repository}
    print(answers[-1])
    if len(answers) == 1 or "pending" in answers[-1]:
        return _named(names, "git_commit"), {"repo_path": repository, "message": message}
    return None


def _named(names, ending):
    [name] = [name for name in names if name.endswith(ending)]
    return name
