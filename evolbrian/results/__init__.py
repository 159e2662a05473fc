"""What runs and analyses return: labelled numbers, their files and their export."""
