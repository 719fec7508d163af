        #for n in range(TILE.a_loads)
        #if A_TRANSPOSED
        next_a${n} = a_rows_load(a_rows, min(k + a_term + ${n * THREADS * 4 // TILE.rows}, stop - 1));
        #else
        next_a${n} = a_load(line${n}, k + 4 * a_step, stop);
        #end
        #end
        #for n in range(TILE.b_loads)
        #if BY_COLUMNS
        next_b${n} = b_column_load(4 * first_quad + a_row + ${n * THREADS * 4 // TILE.depth}, k + 4 * a_step, stop);
        #else
        next_b${n} = b_load(min(k + b_step + ${n * THREADS * 4 // TILE.columns}, stop - 1));
        #end
        #end
