// Reading the packed matrices among WEIGHTS, which are pairs of an input's name and its format. Fetching and unpacking
// are apart, so that a kernel can do other work while the loads are under way.
#for w, form in [pair for pair in WEIGHTS if pair[1]]
// The words that hold the numbers of a code's group.
struct ${w}_Fields { ${", ".join("%s: u32" % field.name for field in form.fields)} }

#for name, type_name, span in form.fields
fn ${w}_${name}_index(row: i32, k: i32) -> i32 { return row * u.${w}_line${span} + quotient(k, ${span}); }

fn ${w}_${name}_in(word: u32, row: i32, k: i32) -> f32 {
    let i: u32 = u32(${w}_${name}_index(row, k));
    #if type_name == "float32"
    return bitcast<f32>(word);
    #elif type_name == "float16" and FRAGMENT
    return low_half(word >> ((i & 1u) << 4u));
    #elif type_name == "float16"
    return unpack2x16float(word >> ((i & 1u) << 4u)).x;
    #elif type_name == "bfloat16"
    return bitcast<f32>((word >> ((i & 1u) << 4u)) << 16u);
    #elif type_name == "int8"
    return f32(bitcast<i32>((word >> ((i & 3u) << 3u)) << 24u) >> 24u);
    #else
    return f32((word >> ((i & 3u) << 3u)) & 255u);
    #end
}
#end

fn ${w}_fields(row: i32, k: i32) -> ${w}_Fields {
    #for name, type_name, _ in form.fields
    let ${name}: u32 = ${w}_at(u.${w}_${name} + (${w}_${name}_index(row, k) >> ${0 if type_name == "float32" else 2 if "int" in type_name else 1}u));
    #end
    return ${w}_Fields(${", ".join(field.name for field in form.fields)});
}

// What to take from a lifted level, what to multiply the rest by, and what to add then.
fn ${w}_group(fields: ${w}_Fields, row: i32, k: i32) -> vec3f {
    #for name, _, _ in form.fields
    let ${name}: f32 = ${w}_${name}_in(fields.${name}, row, k);
    #end
    return vec3f(
        ${"zero_points" if form.has("zero_points") else "0.0"} + ${float(form.zero_point + form.lift)},
        scales${" * scale_steps" if form.has("scale_steps") else ""},
        ${"offsets" if form.has("offsets") else "0.0"}${" * offset_steps" if form.has("offset_steps") else ""}
    );
}

// The words of each plane that hold codes k to k + 3.
fn ${w}_codes(row: i32, k: i32) -> vec2u {
    let q = row * u.${w}_row_quads + (k >> 2u);
    #for n, bits in enumerate(form.planes)
    let plane${n}: u32 = ${w}_at(u.${w}_plane${n} + quotient(q, ${8 // bits}));
    #end
    return vec2u(plane0, ${"plane1" if form.planes[1:] else "0u"});
}

#if form.lift
// Not a constant, since one instruction can mask and set bits, but has room for only one of those.
fn ${w}_exponent() -> u32 { return ${(127 + form.bits) << 23}u | u32(u.scalar_zero); }
#end

// Those codes' levels, each plus `form.lift`. Converting integers is slow, so their bits become a float's fraction.
fn ${w}_lifted(words: vec2u, k: i32) -> vec4f {
    var codes: vec4u = vec4u(0u);
    #for n, bits in enumerate(form.planes)
    let lanes${n}: vec4u = vec4u(words[${n}] >> u32((k * ${bits}) & 31)) >> vec4u(0u, ${bits}u, ${2 * bits}u, ${3 * bits}u);
    codes |= (lanes${n} & vec4u(${(1 << bits) - 1}u)) << vec4u(${sum(form.planes[:n])}u);
    #end
    #if form.has_levels
    return bitcast<vec4f>(vec4u(${", ".join("%s_at(u.%s_levels + i32(codes.%s))" % (w, w, lane) for lane in "xyzw")}));
    #elif form.lift
    return bitcast<vec4f>((codes << vec4u(${23 - form.bits}u)) | vec4u(${w}_exponent()));
    #else
    return vec4f(codes);
    #end
}

fn ${w}_values(lifted: vec4f, group: vec3f) -> vec4f {
    return (lifted - group.x) * group.y${" + group.z" if form.has("offsets") else ""};
}

// Values k to k + 3 of a row, with the numbers of the group of `at`.
fn ${w}_terms(row: i32, k: i32, at: i32) -> vec4f {
    return ${w}_values(${w}_lifted(${w}_codes(row, k), k), ${w}_group(${w}_fields(row, at), row, at));
}
#end
