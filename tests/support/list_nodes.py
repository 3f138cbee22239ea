"""A one-file node pack that makes the lists which a TAG Sweep can meet."""

from pathlib import Path

from comfy_api.latest import ComfyExtension, io

from support import gaussian


class ListTestModel(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        outputs = [io.Model.Output(), io.Conditioning.Output(), io.Conditioning.Output()]
        return io.Schema(cls.__name__, outputs=outputs)

    @classmethod
    def execute(cls):
        return io.NodeOutput(gaussian.create_model(), gaussian.positive, gaussian.negative)


class ListTestDecode(io.ComfyNode):
    """Maps a latent to an IMAGE of 8-bit levels, which a PNG stores exactly."""

    @classmethod
    def define_schema(cls):
        return io.Schema(cls.__name__, inputs=[io.Latent.Input("latent")], outputs=[io.Image.Output()])

    @classmethod
    def execute(cls, latent):
        levels = (128 + 50 * latent["samples"][:, :3]).round().clamp(0, 255)
        return io.NodeOutput(levels.movedim(1, -1) / 255)


class PromptList(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        outputs = [io.Conditioning.Output(is_output_list=True)]
        return io.Schema(cls.__name__, inputs=[io.Int.Input("count")], outputs=outputs)

    @classmethod
    def execute(cls, count):
        return io.NodeOutput([gaussian.positive, gaussian.negative][:count])


class NumberList(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        outputs = [io.Int.Output(is_output_list=True), io.Float.Output(is_output_list=True)]
        return io.Schema(cls.__name__, inputs=[io.String.Input("text")], outputs=outputs)

    @classmethod
    def execute(cls, text):
        numbers = [int(token) for token in text.split()]
        return io.NodeOutput(numbers, numbers)


class FileNumberList(NumberList):
    """`text` is the path of a file of numbers."""

    @classmethod
    def fingerprint_inputs(cls, text):
        return Path(text).read_text()

    @classmethod
    def execute(cls, text):
        return NumberList.execute(Path(text).read_text())


class LazyNumberSwitch(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        inputs = [io.String.Input("selected"), io.Int.Input("first", lazy=True), io.Int.Input("second", lazy=True)]
        return io.Schema(cls.__name__, inputs=inputs, outputs=[io.Int.Output()])

    @classmethod
    def check_lazy_status(cls, selected, **_):
        return [selected]

    @classmethod
    def execute(cls, selected, **numbers):
        return io.NodeOutput(numbers[selected])


class ListTestExtension(ComfyExtension):
    async def get_node_list(self):
        return [ListTestModel, ListTestDecode, PromptList, NumberList, FileNumberList, LazyNumberSwitch]


def comfy_entrypoint():
    return ListTestExtension()
