#include images.wgsl

fn combine_terms(i: i32, first: i32, stop: i32) -> ${T} {
    let p: vec4i = position_of(i, output_size());
    var total: ${T} = ${constant_value("start", RESULT)};
    for (var tap = first; tap < stop; tap++) {
        let seen: vec2i = seen_through(tap, p.xy);
        if (is_in_input(seen)) {
            let term: ${T} = x_at(index_of(vec4i(seen, p.zw), input_size()));
            total = ${scalar_call(COMBINE, RESULT, "total", "term")};
        }
    }
    return ${"divide_f(total, f32(u.terms))" if COMBINE == "add" else "total"};
}

#include parts.wgsl
