// Puts back the words that overwrite.wgsl saved. Entries for one word are equal, so their order doesn't matter.
fn block(n: i32) {
    let entry: vec2u = saved_at(n);
    if (i32(entry.x) >= 0) { store(i32(entry.x), entry.y); }
}
