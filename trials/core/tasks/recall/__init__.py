"""The recall task: answer a question from what a memory kept of a source text."""
