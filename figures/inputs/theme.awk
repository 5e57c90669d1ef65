# Prints a style sheet in SCSS, with mixins, loops and nested rules.
BEGIN {
    srand(seed)
    print "@mixin frame($tint, $gap) { border: 1px solid darken($tint, 10%); padding: $gap $gap * 2;"
    print "  &:hover { background: mix($tint, white, 30%); } }"
    for (part = 0; part < parts; part++) {
        printf ".part%d { $tint: rgb(%d, %d, %d); color: $tint;\n", part, rand() * 255, rand() * 255, rand() * 255
        printf "  @for $level from 1 through %d {\n", 2 + rand() * 4
        print "    .level#{$level} { @include frame($tint, $level * 2px); a, span { margin: $level * 1em; } } } }"
    }
}
