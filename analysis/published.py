"""What the two papers report. These numbers are theirs, and are only shown beside ours."""

import pandas as pd

#: Zhang et al., Table I, on Fashion-MNIST: (FA in %, MT in ms) at 50, 100, 200, 500 and 1000 Hz.
_TABLE_I = {
    ("dense", "IF"): [(88.5, 385), (89.4, 252), (90.5, 167), (91.2, 76), (90.6, 42)],
    ("dense", "Evol"): [(88.4, 247), (89.6, 163), (90.6, 116), (91.3, 66), (90.5, 38)],
    ("dense", "Adap-Evol"): [(89.9, 172), (89.7, 125), (91.2, 78), (91.2, 45), (91.4, 28)],
    ("conv", "IF"): [(90.2, 391), (89.9, 288), (91.2, 151), (90.5, 66), (91.2, 49)],
    ("conv", "Evol"): [(89.4, 233), (90.6, 142), (90.4, 109), (91.1, 53), (91.0, 34)],
    ("conv", "Adap-Evol"): [(90.1, 184), (90.3, 119), (91.0, 82), (91.3, 52), (91.6, 26)],
}
TABLE_I = pd.DataFrame(
    [
        (f"fashion-{architecture}", model, rate, *pair)
        for (architecture, model), pairs in _TABLE_I.items()
        for rate, pair in zip((50, 100, 200, 500, 1000), pairs, strict=True)
    ],
    columns=["network", "model", "rate_hz", "paper_fa_percent", "paper_mt_ms"],
)

#: Zhang and Zhou, Table 1: the accuracy of their BSNN, and of the LIF network that they cite, in %.
BSNN_IMAGES = {
    "mnist": (99.22, 95.72),
    "n-mnist": (99.34, 91.72),
    "emnist-balanced": (80.52, 78.35),
    "emnist-digits": (85.27, 82.41),
}

#: Zhang and Zhou, Table 2: their BSNN and their LIF network trained by BPTT, in %. The names are
#: spelled as in the UCR archive.
BSNN_UCR = {
    "Adiac": (60.9, 61.1),
    "Beef": (67.9, 71.2),
    "CBF": (91.0, 82.2),
    "ChlorineConcentration": (98.7, 97.7),
    "CinCECGTorso": (60.1, 70.1),
    "DiatomSizeReduction": (86.8, 81.8),
    "ECGFiveDays": (96.2, 94.3),
    "FaceAll": (66.9, 66.2),
    "FaceFour": (68.6, 71.1),
    "FiftyWords": (80.8, 76.6),
    "Fish": (94.9, 93.4),
    "GunPoint": (98.7, 98.7),
    "Haptics": (57.5, 51.2),
    "InlineSkate": (35.77, 47.0),
    "Mallat": (98.8, 96.4),
    "MedicalImages": (48.4, 51.4),
    "MoteStrain": (86.6, 83.3),
    "NonInvasiveFetalECGThorax1": (88.3, 91.2),
    "NonInvasiveFetalECGThorax2": (83.6, 86.5),
    "OliveOil": (82.2, 83.3),
    "Symbols": (67.9, 64.6),
    "Trace": (100.0, 99.8),
    "TwoLeadECG": (98.1, 100.0),
    "WordSynonyms": (67.8, 66.4),
    "Yoga": (95.5, 96.1),
}
