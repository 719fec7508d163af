// Reading and writing buffers, which hold the same bytes as a NumPy array. A large tensor is several pages.
#for name, (buffer, dtype, pages, element, per_page) in READ
fn ${name}_element(n: i32) -> ${element} {
    #for page in range(pages - 1, 0, -1)
    if (n >= ${page * per_page}) { return ${buffer}_page${page}[n - ${page * per_page}]; }
    #end
    return ${buffer}_page0[n];
}
#if element == scalar_type(dtype) and dtype.itemsize >= 4
fn ${name}_at(i: i32) -> ${element} { return ${name}_element(i); }
#elif dtype.itemsize == 4
fn ${name}_quad(q: i32) -> ${element} { return ${name}_element(q); }
#if pages == 1
fn ${name}_at(i: i32) -> ${scalar_type(dtype)} { return ${buffer}_page0[i >> 2u][i & 3]; }
#else
fn ${name}_at(i: i32) -> ${scalar_type(dtype)} { return ${lane_of(dtype, name + "_element(i >> 2u)", "i & 3")}; }
#end
#elif element == "vec4u"
fn ${name}_octet(n: i32) -> vec4u { return ${name}_element(n); }
fn ${name}_quad(q: i32) -> vec4f {
    let words: vec4u = ${name}_element(q >> 1u);
    return unpack_${dtype.name}(select(words.xy, words.zw, (q & 1) == 1));
}
fn ${name}_at(i: i32) -> f32 { return ${lane_of(dtype, name + "_quad(i >> 2u)", "i & 3")}; }
#else
fn ${name}_quad(q: i32) -> ${quad_type(dtype)} { return unpack_${dtype.name}(${name}_element(q)); }
fn ${name}_at(i: i32) -> ${scalar_type(dtype)} { return ${lane_of(dtype, name + "_quad(i >> 2u)", "i & 3")}; }
#end
#end

#for store, (name, dtype, pages, element, per_page) in zip(["store", "second_store"], WRITTEN)
#if element.startswith("atomic")
#for operation in ["Add", "Min", "Max", "And", "Or", "Xor", "Exchange"]
fn result_atomic_${operation.lower()}(i: i32, x: ${OUT}) -> ${OUT} {
    #for page in range(pages - 1, 0, -1)
    if (i >= ${page * per_page}) { return atomic${operation}(&${name}_page${page}[i - ${page * per_page}], x); }
    #end
    return atomic${operation}(&${name}_page0[i], x);
}
#end
#else
fn ${store}_element(n: i32, element: ${element}) {
    #for page in range(pages - 1, 0, -1)
    if (n >= ${page * per_page}) { ${name}_page${page}[n - ${page * per_page}] = element; return; }
    #end
    ${name}_page0[n] = element;
}
#if dtype.itemsize == 2 and element == "vec4u"
fn ${store}_octet(n: i32, low: vec4f, high: vec4f) { ${store}_element(n, vec4u(pack_${dtype.name}(low), pack_${dtype.name}(high))); }
#elif dtype.itemsize < 4
#if dtype.name == "float16" and ONLY_COPIES and not FINISH
// Copies of halves need no rounding.
fn ${store}_quad(q: i32, lanes: vec4f) { ${store}_element(q, vec2u(pack_exact_halves(lanes.xy), pack_exact_halves(lanes.zw))); }
#else
fn ${store}_quad(q: i32, lanes: ${OUT4}) { ${store}_element(q, pack_${dtype.name}(lanes)); }
#end
#elif element == OUT
fn ${store}(i: i32, element: ${OUT}) { ${store}_element(i, element); }
#else
fn ${store}_quad(q: i32, lanes: ${OUT4}) { ${store}_element(q, lanes); }
#end
#end
#end
