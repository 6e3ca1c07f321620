"""A study's design: its subjects, visits and arms."""
