# SCOPE's Table 2, with and without the margin, and its Table 4: detection and its time, by family.
extends: nppad
name: nppad-margin
scorers: [{name: knn, k: 5, as: scope}]
calibrator: {grid: {name: [conformal-margin, conformal]}}
