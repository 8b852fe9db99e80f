"""Okabe and Ito's colors for color-blind readers, less the yellow that white paper hides."""

COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
