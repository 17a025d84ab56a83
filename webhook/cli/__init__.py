"""Arguments and printing, a file a command. Heavy imports stay inside the commands."""
