"""U-BERT: users and items from their reviews, and the ratings between them."""
