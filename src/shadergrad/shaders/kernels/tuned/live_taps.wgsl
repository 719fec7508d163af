// With a stride, an input pixel is seen only through every `period`th tap, and each of those belongs to an output
// pixel `step` before the last. This gives the first such tap, or `taps` if there is none.
fn first_live_tap(padded_position: i32, taps: i32, stride: i32, dilation: i32, period: i32) -> i32 {
    for (var tap = 0; tap < min(period, taps); tap++) {
        if (modulo(tap * dilation, stride) == modulo(padded_position, stride)) { return tap; }
    }
    return taps;
}

// For an exact multiple, which may be negative.
fn exact_quotient(a: i32, b: i32) -> i32 { return sign(a) * quotient(abs(a), b); }
