// One `quad` of the SOURCES lines from `first_line` on, brought to their common maximum and added.
var peak: f32 = -3.4028234e38;
for (var source = 0; source < SOURCES; source++) { peak = max(peak, meeting[first_line + source * (QUADS + 1) + QUADS].x); }
var total: f32 = 0.0;
var sum: vec4f = vec4f(0.0);
for (var source = 0; source < SOURCES; source++) {
    let line = first_line + source * (QUADS + 1);
    let notes: vec4f = meeting[line + QUADS];
    let factor: f32 = exp(notes.x - peak);
    total += factor * notes.y;
    sum += factor * meeting[line + quad];
}
