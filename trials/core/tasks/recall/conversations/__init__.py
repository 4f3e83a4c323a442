"""The recall task's second version: questions about dated conversations, such as LoCoMo's and LongMemEval's."""
