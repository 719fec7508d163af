// Reading and writing textures: four elements a texel (two of eight bytes), in rows whose length is a power of two.
#for name, dtype, _ in INPUTS
var<private> ${name}_shift: i32;
#if dtype.itemsize == 8
fn ${name}_at(i: i32) -> ${scalar_type(dtype)} {
    let texel: vec4u = texelFetch(${name}_texture, texel_position(i >> 1u, ${name}_shift), 0);
    return bitcast<${scalar_type(dtype)}>(select(texel.xy, texel.zw, (i & 1) == 1));
}
#else
fn ${name}_quad(q: i32) -> ${quad_type(dtype)} {
    return ${'widen_bfloats' if dtype.name == 'bfloat16' else quad_type(dtype)}(texelFetch(${name}_texture, texel_position(q, ${name}_shift), 0));
}
fn ${name}_at(i: i32) -> ${scalar_type(dtype)} { return ${name}_quad(i >> 2u)[i & 3]; }
#end
#end

fn measure_textures() {
    #for name, _, _ in INPUTS
    ${name}_shift = (bitcast<i32>(f32(textureSize(${name}_texture, 0).x)) >> 23u) - 127;
    #end
}

#if has_quads(OUTPUT)
#for plane in range(PLANES)
fn store_${'quad' if PLANES == 1 else 'plane%d' % plane}(q: i32, lanes: ${OUT4}) {
    #if OUTPUT.name == "float16"
    result${plane} = round_to_halves(lanes);
    #elif OUTPUT.name == "bfloat16"
    result${plane} = bfloat_lanes(lanes);
    #else
    result${plane} = ${'vec4u(lanes)' if kind_of(OUTPUT) == 'b' else 'lanes'};
    #end
}
#end
#end
