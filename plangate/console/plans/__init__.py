"""The pages of plans: the inbox, the review, the gate, the editor and the family."""
