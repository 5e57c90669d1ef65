# Counts the words of some files, and the words that follow each.
{
    for (field = 1; field <= NF; field++) {
        words[$field]++
        followers[previous][$field]++
        previous = $field
    }
}
END {
    for (word in followers)
        for (follower in followers[word])
            pairs += followers[word][follower] * length(follower)
    print length(words), pairs
}
