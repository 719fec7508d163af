// The patch of the input that an output pixel sees, within one group of channels.
var<private> own_group: i32;

fn patch_channels() -> i32 { return u.group_channels; }
fn patch_width() -> i32 { return u.taps_x; }

// The first tap's column, row and index.
fn patch_origin(pixel: i32) -> vec4i {
    let row = quotient(pixel, u.out_x);
    let image = quotient(row, u.out_y);
    let x = (pixel - row * u.out_x) * u.stride_x - u.pad_x;
    let y = (row - image * u.out_y) * u.stride_y - u.pad_y;
    return vec4i(x, y, ((image * u.in_y + y) * u.in_x + x) * u.channels + own_group * u.group_channels, 0);
}

fn tap_index(origin: vec4i, tap_x: i32, tap_y: i32) -> i32 {
    let x = tap_x * u.dilation_x;
    let y = tap_y * u.dilation_y;
    let is_inside: bool = within(origin.x + x, u.in_x) && within(origin.y + y, u.in_y);
    return select(-1, origin.z + (y * u.in_x + x) * u.channels, is_inside);
}

#include patches.wgsl
