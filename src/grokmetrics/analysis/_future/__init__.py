"""What will happen in a run?"""
