        #for n in range(TILE.a_loads)
        next_a${n} = a_load(line${n}, k + 4 * a_step, stop);
        #end
        #for n in range(TILE.b_loads)
        #if BY_COLUMNS
        next_b${n} = b_column_load(4 * first_quad + a_row + ${n * THREADS * 4 // TILE.depth}, k + 4 * a_step, stop);
        #else
        next_b${n} = no_terms();
        if (k + b_step + ${n * THREADS * 4 // TILE.columns} < ${"stop" if TILE.all_fetch_b else "min(stop, k + DEPTH)"}) {
            next_b${n} = b_load(k + b_step + ${n * THREADS * 4 // TILE.columns});
        }
        #end
        #end
