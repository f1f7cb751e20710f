"""A plan in words. `text.describe_steps` is the way in, and `node_words` has the words for each kind of node."""
