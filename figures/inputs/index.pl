# Builds an index of the words in a text, with the place and neighbours of each use, and queries it.
use strict;
use warnings;

my (%index, $previous);
while (my $line = <>) {
    for my $word ($line =~ /[A-Za-z_]{3,}/g) {
        push @{ $index{lc $word} }, { line => $., word => $word, after => $previous };
        $previous = $word;
    }
}
my $pairs = 0;
for my $word (sort keys %index) {
    my %before;
    $before{ $_->{after} // '' }++ for @{ $index{$word} };
    $pairs += keys %before;
}
print scalar(keys %index), " words, $pairs pairs\n";
