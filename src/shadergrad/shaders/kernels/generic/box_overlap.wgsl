#if not OWN_THRESHOLD
fn threshold_at(i: i32) -> f32 { return boxes_at(u.threshold_place); }
#end
// A box as its low corner and its high corner.
fn box_at(n: i32) -> vec4f {
    let corners: vec4f = boxes_quad(n);
    if (!is_finite(corners.x + corners.y + corners.z + corners.w)) { return vec4f(0.0); }
    return vec4f(min(corners.xy, corners.zw), max(corners.xy, corners.zw));
}

fn area_of(box: vec4f) -> f32 { return max(box.z - box.x, 0.0) * max(box.w - box.y, 0.0); }

fn overlap(a: vec4f, b: vec4f) -> bool {
    let common_area: f32 = area_of(vec4f(max(a.xy, b.xy), min(a.zw, b.zw)));
    if (common_area <= 0.0) { return less_f(threshold_at(0), 0.0); }
    return less_f(threshold_at(0), divide_f(common_area, area_of(a) + area_of(b) - common_area));
}
