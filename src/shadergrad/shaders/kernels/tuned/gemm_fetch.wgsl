        #for n in range(TILE.a_loads)
        next_a${n} = a_load(line${n}, k + 4 * a_step, stop);
        #end
        #for n in range(TILE.b_loads)
        #if BY_COLUMNS
        next_b${n} = b_column_load(4 * first_quad + a_row + ${n * THREADS * 4 // TILE.depth}, k + 4 * a_step, stop);
        #else
        next_b${n} = b_load(min(k + b_step + ${n * THREADS * 4 // TILE.columns}, stop - 1));
        #end
        #end
