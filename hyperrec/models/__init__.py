"""Models, which hold weights and no data, and the trainers that give them data."""
