"""A slow current that opposes changes of the potential gives both a sag and a resonance."""

import matplotlib.pyplot as plt
from brian2 import Hz, nS

import evolbrian as eb

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
passive, spectra = {}, {}
for a, colour in ((0, "grey"), (40, "C0")):
    options = {"parameters": {"a": a * nS}}
    passive[a] = eb.passive_properties("adex", **options)
    spectra[a] = eb.impedance("adex", highest=50 * Hz, **options)
    print(passive[a], spectra[a], sep="\n")
    passive[a].plot(ax=left, color=colour, label=f"a = {a} nS")
    spectra[a].plot(ax=right, color=colour)
left.set_title("A hyperpolarising step")
left.legend()
right.set_title("Impedance")
figure.savefig("sag_and_resonance.png")
plt.show()
