// The patch of the input that an output pixel sees, within one group of channels.
var<private> own_group: i32;

fn patch_channels() -> i32 { return u.group_channels; }
fn patch_width() -> i32 { return u.taps_x; }

// The first tap's column, row and index. In a volume also its depth, and the rows of taps run on through the depths.
fn patch_origin(pixel: i32) -> vec4i {
    let row = quotient(pixel, u.out_x);
    var image = quotient(row, u.out_y);
    let x = (pixel - row * u.out_x) * u.stride_x - u.pad_x;
    let y = (row - image * u.out_y) * u.stride_y - u.pad_y;
    var z = 0;
    #if IS_VOLUME
    z = modulo(image, u.out_z) * u.stride_z - u.pad_z;
    image = quotient(image, u.out_z) * u.in_z + z;
    #end
    return vec4i(x, y, ((image * u.in_y + y) * u.in_x + x) * u.channels + own_group * u.group_channels, z);
}

fn tap_index(origin: vec4i, tap_x: i32, tap_y: i32) -> i32 {
    let x = tap_x * u.dilation_x;
    #if IS_VOLUME
    let tap_z = quotient(tap_y, u.taps_y);
    let y = (tap_y - tap_z * u.taps_y) * u.dilation_y;
    let z = tap_z * u.dilation_z;
    let is_inside: bool = within(origin.x + x, u.in_x) && within(origin.y + y, u.in_y) && within(origin.w + z, u.in_z);
    return select(-1, origin.z + ((z * u.in_y + y) * u.in_x + x) * u.channels, is_inside);
    #else
    let y = tap_y * u.dilation_y;
    let is_inside: bool = within(origin.x + x, u.in_x) && within(origin.y + y, u.in_y);
    return select(-1, origin.z + (y * u.in_x + x) * u.channels, is_inside);
    #end
}

#include patches.wgsl
