// The rows of `name` that were fetched go to shared memory, and the fetch of `coming`, from row `start` on, begins.
#for n in TILE.turns(name)
share_${name}(thread + ${n}, next_${name}${n});
#end
#for n in TILE.turns(coming)
next_${coming}${n} = fetch_${coming}(${coming}_start, ${start}, min(end, ${start} + 32), thread + ${n});
#end
