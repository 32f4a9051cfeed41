"""Worker processes, the engines that start them, and their environments."""
