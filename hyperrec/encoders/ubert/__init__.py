"""U-BERT (https://ojs.aaai.org/index.php/AAAI/article/view/16557): users and items from their
reviews, and the ratings between them."""

from hyperrec.encoders.ubert.encoder import ReviewVectors

__all__ = ["ReviewVectors"]
