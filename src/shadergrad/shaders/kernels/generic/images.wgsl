// A position in an image is (column, row, channel, batch). A size is (width, height, channels).
fn input_size() -> vec3i { return vec3i(u.in_x, u.in_y, u.channels); }
fn output_size() -> vec3i { return vec3i(u.out_x, u.out_y, u.filters); }

#if LAYOUT == "NCHW"
fn channel_stride(size: vec3i) -> i32 { return size.x * size.y; }
fn index_of(p: vec4i, size: vec3i) -> i32 { return ((p.w * size.z + p.z) * size.y + p.y) * size.x + p.x; }
fn position_of(i: i32, size: vec3i) -> vec4i {
    let row = quotient(i, size.x);
    let plane = quotient(row, size.y);
    return vec4i(modulo(i, size.x), modulo(row, size.y), modulo(plane, size.z), quotient(plane, size.z));
}
#else
fn channel_stride(size: vec3i) -> i32 { return 1; }
fn index_of(p: vec4i, size: vec3i) -> i32 { return ((p.w * size.y + p.y) * size.x + p.x) * size.z + p.z; }
fn position_of(i: i32, size: vec3i) -> vec4i {
    let pixel = quotient(i, size.z);
    let row = quotient(pixel, size.x);
    return vec4i(modulo(pixel, size.x), modulo(row, size.y), modulo(i, size.z), quotient(row, size.y));
}
#end

fn tap_offset(tap: i32) -> vec2i {
    return vec2i(modulo(tap, u.taps_x) * u.dilation_x - u.pad_x, quotient(tap, u.taps_x) * u.dilation_y - u.pad_y);
}

// The input pixel that an output pixel sees through a tap.
fn seen_through(tap: i32, pixel: vec2i) -> vec2i { return pixel * vec2i(u.stride_x, u.stride_y) + tap_offset(tap); }
fn is_in_input(pixel: vec2i) -> bool { return within(pixel.x, u.in_x) && within(pixel.y, u.in_y); }
