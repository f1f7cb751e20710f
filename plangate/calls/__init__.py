"""Single calls, for agents that write no plans. Each becomes a look-up, an instance of a routine, or a plan."""
