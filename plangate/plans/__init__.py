"""Plans: their op logs, their checks, and their three states."""
