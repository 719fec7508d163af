// Reading and writing buffers, which hold the same bytes as a NumPy array. A large tensor is several pages.
#for name, dtype, pages, element, per_page in READ
fn ${name}_element(n: i32) -> ${element} {
    #for page in range(pages - 1, 0, -1)
    if (n >= ${page * per_page}) { return ${name}_page${page}[n - ${page * per_page}]; }
    #end
    return ${name}_page0[n];
}
#if element == scalar_type(dtype) and dtype.itemsize >= 4
fn ${name}_at(i: i32) -> ${element} { return ${name}_element(i); }
#elif dtype.itemsize == 4
fn ${name}_quad(q: i32) -> ${element} { return ${name}_element(q); }
#if pages == 1
fn ${name}_at(i: i32) -> ${scalar_type(dtype)} { return ${name}_page0[i >> 2u][i & 3]; }
#else
fn ${name}_at(i: i32) -> ${scalar_type(dtype)} { return ${name}_element(i >> 2u)[i & 3]; }
#end
#else
fn ${name}_quad(q: i32) -> ${quad_type(dtype)} { return unpack_${dtype.name}(${name}_element(q)); }
fn ${name}_at(i: i32) -> ${scalar_type(dtype)} { return ${name}_quad(i >> 2u)[i & 3]; }
#end
#end

#for name, dtype, pages, element, per_page in WRITTEN
fn store_element(n: i32, element: ${element}) {
    #for page in range(pages - 1, 0, -1)
    if (n >= ${page * per_page}) { ${name}_page${page}[n - ${page * per_page}] = element; return; }
    #end
    ${name}_page0[n] = element;
}
#if dtype.itemsize < 4
fn store_quad(q: i32, lanes: ${OUT4}) { store_element(q, pack_${dtype.name}(lanes)); }
#elif element == OUT
fn store(i: i32, element: ${OUT}) { store_element(i, element); }
#else
fn store_quad(q: i32, lanes: ${OUT4}) { store_element(q, lanes); }
#end
#end
