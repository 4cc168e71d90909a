import dse
from dse.schedule import Loop, Serial, Transfer, Work, ceil_div


class Simple(dse.Design):
    """Loads a layer, computes it and stores it, one after another."""

    macs: int

    @property
    def multipliers(self):
        return self.macs

    def work(self, task, platform, mapping):
        if not task.layer.macs:
            return dse.host_work(task, platform, self.precision)
        per_word = 8 // self.precision.bytes
        inputs = task.layer.input_shape.size + task.layer.weights
        load = Transfer("input", "read", ceil_div(inputs, per_word), word_bytes=8)
        compute = Loop("compute", trips=ceil_div(task.layer.macs, self.macs))
        store = Transfer("store", "write", ceil_div(task.output_shape.size, per_word), word_bytes=8)
        return Work("fabric", Serial(load, compute, store), host_ms=platform.host.call_us / 1000)

    def resources(self, graph, platform):
        return dse.control(platform) + dse.mac_array(platform, self.macs, self.precision)

    @classmethod
    def spaces(cls, graph, platform, pinned):
        return [dse.Space(hardware={"macs": [32, 64, 128, 256]})]
