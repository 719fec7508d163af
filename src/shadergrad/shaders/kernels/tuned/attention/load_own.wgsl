// The own rows, from `first_own` up to `own_end`.
#for name in OWNED
#for n in range(0, 16 * TILE.rows * TILE.quads(name), THREADS)
let loaded_${name}${n}: Fetched_${name} = fetch_${name}(${name}_start, first_own, own_end, thread + ${n});
#end
#for n in range(0, 16 * TILE.rows * TILE.quads(name), THREADS)
share_${name}(thread + ${n}, loaded_${name}${n});
#end
#end
