# Fills a small table again and again, so that the heap stays within the second-level cache.
declare -A seen
for ((count = 0; count < 20000; count++)); do
    word="w$((count * 7919 % 500))-$((count % 7))"
    seen[${word%-*}]=${word^^}
done
echo "${#seen[@]}"
