"""`/save-task`. `save` writes the folder, `retell` makes its recording, and `graders` its scripts."""
