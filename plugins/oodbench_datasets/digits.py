"""The 1,797 handwritten digits, 8 x 8 pixels each, that come with scikit-learn."""

import numpy as np
from pydantic import Field

import oodbench as ob
from oodbench.toolkit.splits import standard_split


class Digits(ob.Dataset):
    """Handwritten digits. Those that `known` leaves out are the unknowns."""

    name = "digits"
    paper = "Alpaydin and Kaynak 1998, Optical Recognition of Handwritten Digits (UCI)"
    split_parameters = {"known", "unseen"}
    known: list[int] = Field(default=[0, 1, 2, 3, 4, 5], min_length=2)
    unseen: bool = False  # true if a model that was trained elsewhere saw none of these units

    def load(self) -> ob.Units:
        from sklearn.datasets import load_digits

        pixels, digits = load_digits(return_X_y=True)
        return ob.Units(
            rows=pixels.astype(np.float32),
            ids=[str(index) for index in range(len(digits))],
            groups=[str(digit) for digit in digits],
        )

    def split(self, units: ob.Units, seed: int) -> ob.Split:
        return standard_split(units, [str(digit) for digit in self.known], seed)
