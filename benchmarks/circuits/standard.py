"""Four standard circuits as plain Brian2 objects."""

from brian2 import Hz, Network, NeuronGroup, PoissonInput, SpikeMonitor, Synapses, ms, mV


def conductance_cells(n: int) -> NeuronGroup:
    model = """
    dv/dt = (-40*mV - v - ge*v - gi*(v + 80*mV))/(20*ms) : volt (unless refractory)
    dge/dt = -ge/(5*ms) : 1
    dgi/dt = -gi/(10*ms) : 1"""
    return NeuronGroup(
        n,
        model,
        threshold="v > -50*mV",
        reset="v = -60*mV",
        refractory=5 * ms,
        method="euler",
        name="cells",
    )


def coba(n: int = 4000) -> Network:
    """Vogels and Abbott (2005), as benchmark 1 of Brette et al. (2007), with a 20 mV drive."""
    cells = conductance_cells(n)
    cells.v = "-55*mV + 2*mV*randn()"
    exc = Synapses(cells[: n * 4 // 5], cells, on_pre="ge += 0.6", name="exc")
    inh = Synapses(cells[n * 4 // 5 :], cells, on_pre="gi += 6.7", name="inh")
    for synapses in exc, inh:
        synapses.connect(p=80 / n)
    spikes = SpikeMonitor(cells, name="spikes")
    return Network(cells, exc, inh, spikes)


def traub_cells(n: int) -> NeuronGroup:
    return NeuronGroup(
        n,
        """
        dv/dt = (10*nS*(-60*mV - v) - ge*v - gi*(v + 80*mV)
                 - 20*uS*m**3*h*(v - 50*mV) - 6*uS*n**4*(v + 90*mV))/(200*pF) : volt
        dm/dt = (1.28/exprel((13 - u)/4)*(1 - m) - 1.4/exprel((u - 40)/5)*m)/ms : 1
        dn/dt = (0.16/exprel((15 - u)/5)*(1 - n) - 0.5*exp((10 - u)/40)*n)/ms : 1
        dh/dt = (0.128*exp((17 - u)/18)*(1 - h) - 4/(1 + exp((40 - u)/5))*h)/ms : 1
        dge/dt = -ge/(5*ms) : siemens
        dgi/dt = -gi/(10*ms) : siemens
        u = v/mV + 63 : 1""",
        threshold="v > -20*mV",
        refractory=3 * ms,
        method="exponential_euler",
        name="cells",
    )


def cobahh(n: int = 4000) -> Network:
    """Benchmark 3 of Brette et al. (2007): Traub-Miles cells."""
    cells = traub_cells(n)
    cells.v = "(5*randn() - 65)*mV"
    cells.ge, cells.gi = "(15*randn() + 40)*nS", "(120*randn() + 200)*nS"
    exc = Synapses(cells[: n * 4 // 5], cells, on_pre="ge += 6*nS", name="exc")
    inh = Synapses(cells[n * 4 // 5 :], cells, on_pre="gi += 67*nS", name="inh")
    for synapses in exc, inh:
        synapses.connect(p=80 / n)
    spikes = SpikeMonitor(cells, name="spikes")
    return Network(cells, exc, inh, spikes)


def brunel(n: int = 12500) -> Network:
    """Brunel (2000), model A at g = 5 and twice the threshold rate."""
    cells = NeuronGroup(
        n,
        "dv/dt = -v/(20*ms) : volt (unless refractory)",
        threshold="v > 20*mV",
        reset="v = 10*mV",
        refractory=2 * ms,
        method="exact",
        name="cells",
    )
    exc = Synapses(cells[: n * 4 // 5], cells, on_pre="v += 0.1*mV", delay=1.5 * ms, name="exc")
    inh = Synapses(cells[n * 4 // 5 :], cells, on_pre="v -= 0.5*mV", delay=1.5 * ms, name="inh")
    for synapses in exc, inh:
        synapses.connect(p=1250 / n)
    drive = PoissonInput(cells, "v", 1000, 20 * Hz, 0.1 * mV)
    spikes = SpikeMonitor(cells, name="spikes")
    return Network(cells, exc, inh, drive, spikes)


def vogels(n: int = 10000) -> Network:
    """Vogels et al. (2011): inhibitory plasticity, learning from the start."""
    cells = conductance_cells(n)
    cells.v = "-60*mV + 10*mV*rand()"
    e, i = cells[: n * 4 // 5], cells[n * 4 // 5 :]
    exc, inh = (
        Synapses(e, cells, on_pre="ge += 0.03", name="exc"),
        Synapses(i, i, on_pre="gi += 0.3", name="inh"),
    )
    plastic = Synapses(
        i,
        e,
        """w : 1
                                dx/dt = -x/(20*ms) : 1 (event-driven)
                                dy/dt = -y/(20*ms) : 1 (event-driven)""",
        on_pre="x += 1; w = clip(w + 0.01*(y - 0.12), 0, 100); gi += 0.1*w",
        on_post="y += 1; w = clip(w + 0.01*x, 0, 100)",
        name="plastic",
    )
    for synapses in exc, inh, plastic:
        synapses.connect(p=200 / n)
    plastic.w = 1
    spikes = SpikeMonitor(cells, name="spikes")
    return Network(cells, exc, inh, plastic, spikes)


STANDARD = {circuit.__name__: circuit for circuit in (coba, cobahh, brunel, vogels)}
