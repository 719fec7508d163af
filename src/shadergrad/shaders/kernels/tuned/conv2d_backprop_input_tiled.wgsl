// The input's gradient. Pixels with the same position modulo the stride, a phase, have the same live taps, so each
// phase of each group is a product of (its pixels, live taps and filters) x (live taps and filters, channels).
#include live_taps.wgsl

var<private> own_group: i32;
var<private> phase: vec2i;
var<private> first_tap: vec2i;
var<private> live_width: i32;
var<private> own_quad: i32;

fn patch_channels() -> i32 { return u.group_filters; }
fn patch_width() -> i32 { return live_width; }

fn tap_index(origin: vec4i, tap_x: i32, tap_y: i32) -> i32 {
    let x = tap_x * u.step_x;
    let y = tap_y * u.step_y;
    let is_inside: bool = within(origin.x - x, u.out_x) && within(origin.y - y, u.out_y);
    return select(-1, origin.z - (y * u.out_x + x) * u.filters, is_inside);
}

#include fetched.wgsl
#include patches.wgsl

// The result bounds a loop with barriers, so it must not come from a private variable, which may differ by thread.
fn select_batch(batch: i32) -> i32 {
    let phases = quotient(batch, u.stride_x);
    own_group = quotient(phases, u.stride_y);
    let own: vec2i = vec2i(modulo(batch, u.stride_x), modulo(phases, u.stride_y));
    let tap: vec2i = vec2i(
        first_live_tap(own.x + u.pad_x, u.taps_x, u.stride_x, u.dilation_x, u.period_x),
        first_live_tap(own.y + u.pad_y, u.taps_y, u.stride_y, u.dilation_y, u.period_y));
    let width = quotient(u.taps_x - tap.x + u.period_x - 1, u.period_x);
    phase = own;
    first_tap = tap;
    live_width = max(width, 1);
    return quotient(u.taps_y - tap.y + u.period_y - 1, u.period_y) * width * u.group_filters;
}

// The column, row and image of a phase's nth pixel.
fn pixel_of(n: i32) -> vec3i {
    let row = quotient(n, u.phase_x);
    let image = quotient(row, u.phase_y);
    return vec3i((n - row * u.phase_x) * u.stride_x + phase.x, (row - image * u.phase_y) * u.stride_y + phase.y, image);
}

fn a_line(n: i32) -> vec4i {
    let pixel: vec3i = pixel_of(n);
    let x = exact_quotient(pixel.x + u.pad_x - first_tap.x * u.dilation_x, u.stride_x);
    let y = exact_quotient(pixel.y + u.pad_y - first_tap.y * u.dilation_y, u.stride_y);
    return vec4i(x, y, ((pixel.z * u.out_y + y) * u.out_x + x) * u.filters + own_group * u.group_filters, 0);
}

fn a_load(line: vec4i, k: i32, stop: i32) -> ${FETCHED} { return patch_quad(line, k, stop); }

// The filter is (rows, columns, filters, channels of a group).
fn b_seek(channel: i32) { own_quad = channel >> 2u; }
fn b_load(k: i32) -> ${FETCHED} {
    let live = quotient(k, u.group_filters);
    let live_y = quotient(live, live_width);
    let tap = (first_tap.y + live_y * u.period_y) * u.taps_x + first_tap.x + (live - live_y * live_width) * u.period_x;
    return b_${FETCH}((tap * u.filters + (own_group - live) * u.group_filters + k) * u.row_quads + own_quad);
}

fn result_row(n: i32) -> i32 {
    let pixel: vec3i = pixel_of(n);
    let place = ((pixel.z * u.in_y + pixel.y) * u.in_x + pixel.x) * u.groups + own_group;
    return select(-1, place, pixel.x < u.in_x && pixel.y < u.in_y);
}

#include gemm.wgsl
