// Octet n of the rows from `first` on, with zeros past their ends and from row `end` on.
#for name, width, octets in [(name, TILE.width(name), TILE.octets(name)) for name in "qkvg" if name in VIEWS]
fn fetch_${name}(start: i32, first: i32, end: i32, n: i32) -> vec4u {
    let row = first + quotient(n, ${octets});
    let column = 8 * modulo(n, ${octets});
    let at = start + row * u.${name}_row + column;
    var words: vec4u = vec4u(0u);
    if (row < end && column < ${width}) {
        #if IN_OCTETS
        words = ${name}_octet(at >> 3u);
        #else
        words = vec4u(${name}_element(at >> 2u), vec2u(0u));
        if (column + 4 < ${width}) { words = vec4u(words.xy, ${name}_element((at >> 2u) + 1)); }
        #end
    }
    return words;
}
#end
