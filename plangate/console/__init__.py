"""The pages that people use. Views only translate: the rules live in the services."""
