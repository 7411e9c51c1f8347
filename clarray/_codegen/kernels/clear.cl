KERNEL(clear) {
    __global uint *words = BUFFER(words);
    if (get_global_id(0) < args.count) words[get_global_id(0)] = 0;
}
