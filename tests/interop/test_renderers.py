"""In processes of their own: a misuse that reached wgpu's queue would end the process."""

import os
import shutil
import subprocess
import textwrap

import pytest

from tests.support import run_on

COMMON = """
import gc, pytest
from shadergrad import interop
values = np.arange(16, dtype=np.float32)

def refused(words, function, *args, error=ValueError):
    with pytest.raises(error, match=words):
        function(*args)
"""
WGPU = """
import wgpu
Usage = wgpu.BufferUsage
USAGE = Usage.STORAGE | Usage.COPY_SRC | Usage.COPY_DST
renderer = interop.wgpu_device().adapter.request_device_sync()
device = interop.attach(renderer)
assert interop.attach(renderer) is device and interop.wgpu_device(device) is renderer and device not in sg.devices()
sg.configure(device=device)
"""
EGL = 'backend="egl", libgl="libGL.so.1", libegl="libEGL.so.1"'
MODERNGL = """
import moderngl
context = moderngl.create_context(standalone=True, require=430, {})
device = interop.attach(context)
assert interop.attach(context) is device
"""


def check(backend, *parts, **environment):
    assert (
        run_on(backend, "".join(map(textwrap.dedent, (COMMON, *parts, "\nprint('done')"))), **environment) == "done\n"
    )


def test_a_write_to_a_forwarded_slice_changes_no_equal_slice():
    code = """
        sg.configure(cpu_forward=True)
        table, zero = sg.asarray(values), sg.zeros(4).to_device(device)
        first = table[:4]
        first + zero
        second = table[:4]
        renderer.queue.write_buffer(interop.to_buffer(first), 0, -values[:4])
        assert first.tolist() == [0, -1, -2, -3] and (second + zero).tolist() == [0, 1, 2, 3]
        del first, second
        assert (table[:4] + zero).tolist() == [0, 1, 2, 3]
    """
    check("webgpu", WGPU, code)


@pytest.mark.gpu
def test_wgpu_buffers_go_both_ways_without_a_transfer():
    code = """
        buffer = renderer.create_buffer_with_data(data=values, usage=USAGE)
        x, double = interop.from_buffer(buffer, (4, 4)), sg.jit(lambda x: x * 2)
        first = double(x)
        renderer.queue.write_buffer(buffer, 0, values + 1)  # must not overtake that launch
        second = double(x)
        results = [interop.to_buffer(y) for y in (first, second)]
        assert interop.to_buffer(x) is buffer and results[0].usage & Usage.VERTEX
        assert (sg.stats().uploads, sg.stats().downloads, x.device) == (0, 0, device)

        assert x.numpy()[0, 0] == 1
        renderer.queue.write_buffer(buffer, 0, values + 5)
        assert x.numpy()[0, 0] == 5

        del first, second
        for _ in range(3):  # the buffers outlive their tensors, and aren't recycled
            interop.to_buffer(double(x))
            sg.empty_cache()
        for step, result in enumerate(results):
            assert np.array_equal(np.frombuffer(renderer.queue.read_buffer(result, 0, 64), "f4"), (values + step) * 2)
        assert (sg.stats().bytes_in_use, sg.stats().bytes_pooled) == (0, 0)
        with sg.profile() as profile:
            assert double(x).numpy()[0, 0] == 10
        assert len(profile.kernels) == 1

        y = sg.arange(4.0, device="webgpu")
        assert (interop.from_buffer(interop.to_buffer(y), 4) + y).tolist() == [0, 2, 4, 6]
    """
    check("webgpu", WGPU, code)


@pytest.mark.hazardous
def test_a_misused_wgpu_buffer_is_an_error_and_the_device_goes_on():
    code = """
        def new(size=64, usage=USAGE, **settings):
            return renderer.create_buffer(size=size, usage=usage, **settings)

        refused("from_buffer: .*usage", interop.from_buffer, new(usage=Usage.VERTEX), 4)
        refused("from_buffer: .*usage", interop.from_buffer, new(usage=Usage.STORAGE), 4)
        refused("from_buffer: .*mapped", interop.from_buffer, new(mapped_at_creation=True), 4)
        refused("from_buffer: .*needs 80 bytes", interop.from_buffer, new(), 17)
        refused("from_buffer: .*multiple of 4", interop.from_buffer, new(65), 4)
        refused("float64", interop.from_buffer, new(), 4, "f8", error=TypeError)
        refused("expected", interop.from_buffer, values, 4, error=TypeError)
        refused("to_device", sg.add, interop.from_buffer(new(), 4), sg.ones(4, device="webgpu"))
        refused("is on cpu", interop.to_buffer, sg.ones(4, device="cpu"))
        refused("traced", sg.jit(interop.to_buffer), sg.ones(4), error=TypeError)

        double, exported, buffer = sg.jit(lambda x: x * 2), sg.asarray(values) + 0, new()
        renderer.queue.write_buffer(buffer, 0, values)
        for x in (interop.from_buffer(buffer, 16), exported):
            alias = x.to_device(device)
            buffer = interop.to_buffer(x)
            before = double(x)
            buffer.destroy()
            for use in (double, sg.exp, sg.Tensor.numpy, interop.to_buffer, sg.Tensor.sum):
                refused("destroyed", use, x)
            refused("destroyed", double, alias)
            refused("from_buffer: .*destroyed", interop.from_buffer, buffer, 4)
            assert np.array_equal(before, values * 2)
        del x, alias, exported
        gc.collect(), sg.empty_cache()
        assert double(values).numpy()[1] == 2

        x = interop.from_buffer(new(), 16)
        renderer.destroy()
        refused("lost", double, x, error=sg.BackendError)
    """
    check("webgpu", WGPU, code)


TEXTURES = '''
    sg.configure(device=device)
    program = context.program(
        """#version 330
        void main() { gl_Position = vec4((gl_VertexID & 1) * 4 - 1, (gl_VertexID & 2) * 2 - 1, 0, 1); }""",
        """#version 330
        uniform sampler2D image;
        out vec4 colour;
        void main() {
            int n = int(gl_FragCoord.y) * 4 + int(gl_FragCoord.x), width = textureSize(image, 0).x;
            colour = texelFetch(image, ivec2(n % width, n / width), 0) + 1.0;
        }""",
    )
    triangle, screen = context.vertex_array(program, []), context.texture((4, 3), 4, dtype="f4")
    target = context.framebuffer([screen])
    target.use()
    context.enable(moderngl.CULL_FACE)
    frame, start = interop.from_texture(screen), np.arange(48, dtype="f4").reshape(3, 4, 4)
    x = sg.asarray(start)
    for _ in range(3):  # shadergrad doubles, and the renderer adds one
        texture = interop.to_texture(x * 2)
        sg.empty_cache()
        texture.use(0)
        triangle.render(vertices=3)
        x = frame
    assert (sg.stats().uploads, sg.stats().downloads, context.error) == (1, 0, "GL_NO_ERROR")
    assert np.array_equal(frame, start * 8 + 7) and interop.to_texture(frame) is screen
'''


@pytest.mark.gpu
def test_moderngl_textures_go_both_ways_without_a_transfer():
    misuse = """
        counts = context.texture((2, 1), 4, bytes(range(8)), dtype="u1")
        counts.filter = (moderngl.LINEAR_MIPMAP_LINEAR, moderngl.LINEAR)  # an incomplete texture reads as zeros
        assert (interop.from_texture(counts, 7) + 1).tolist() == [1, 2, 3, 4, 5, 6, 7]
        refused("power of two", interop.from_texture, context.texture((3, 2), 4, dtype="f4"))
        refused("4 components", interop.from_texture, context.texture((2, 2), 3, dtype="f4"))
        refused("is f1", interop.from_texture, context.texture((2, 2), 4), error=TypeError)
        refused("needs 9 bytes", interop.from_texture, counts, 9)
        refused("attach", interop.to_texture, sg.ones(4, device="opengl"))
        refused("gl_stage='compute'", interop.to_buffer, frame)
        with sg.options(gl_stage="compute"):
            refused("gl_stage='fragment'", sg.exp, frame)
        screen.release()
        refused("released", sg.exp, frame)
        refused("released", frame.numpy)
        refused("from_texture: .*released", interop.from_texture, screen)
        assert sg.ones(3).sum().item() == 3

        first = moderngl.create_context(standalone=True, {0})
        second = moderngl.create_context(standalone=True, {0})
        refused("attach: .*must be current", interop.attach, first)
        refused("not current", sg.ones, 3, error=sg.BackendError)
    """
    check("opengl-fragment", MODERNGL.format(EGL), TEXTURES, misuse.format(EGL))


@pytest.mark.gpu
def test_moderngl_buffers_go_both_ways_without_a_transfer():
    code = """
        picture = np.arange(60, dtype="u1").reshape(3, 5, 4)
        texture, buffer = context.texture((5, 3), 4, picture), context.buffer(reserve=64)
        texture.read_into(buffer)
        x = interop.from_buffer(buffer, picture.shape, "u1")
        texture.write(interop.to_buffer(255 - x))
        assert texture.read() == (255 - picture).tobytes() and context.error == "GL_NO_ERROR"
        with sg.options(device=device):
            assert (sg.stats().uploads, sg.stats().downloads) == (0, 0)
        assert np.array_equal(x, picture)
        buffer.orphan(16)
        refused("shrunk", x.sum)
        buffer.release()
        refused("released", x.sum)
    """
    check("opengl-compute", MODERNGL.format(EGL), code)


@pytest.mark.hazardous
@pytest.mark.slow
def test_a_glx_renderer():
    if not shutil.which("Xvfb") and not os.environ.get("CI"):
        pytest.skip("needs Xvfb")
    closed = 'context.release(); refused("was released", frame.sum, error=sg.BackendError)'
    with subprocess.Popen(["Xvfb", "-displayfd", "1"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            display = f":{int(server.stdout.readline())}"
            check(
                "opengl-fragment",
                MODERNGL.format('libgl="libGL.so.1", libx11="libX11.so.6"'),
                TEXTURES,
                closed,
                DISPLAY=display,
            )
        finally:
            server.terminate()
