#!/usr/bin/env perl
# Scores a row by its largest z-score in any column. It knows nothing of ld50.
#
#   perl detector.pl train ROWS.csv MODEL
#   perl detector.pl score ROWS.csv MODEL
use strict;
use warnings;
use List::Util qw(max sum);

my ($action, $rows_path, $model_path) = @ARGV;

sub read_csv {
    open my $file, '<', $_[0] or die "$_[0]: $!\n";
    chomp(my @lines = <$file>);
    return map { [split /,/] } @lines;
}

my ($names, @rows) = read_csv($rows_path);

if ($action eq 'train') {
    open my $model, '>', $model_path or die "$model_path: $!\n";
    for my $column (0 .. $#$names) {
        my $mean = sum(map { $_->[$column] } @rows) / @rows;
        my $variance = sum(map { ($_->[$column] - $mean)**2 } @rows) / @rows;
        printf $model "%.17g,%.17g\n", $mean, sqrt($variance) || 1;
    }
} else {
    my @model = read_csv($model_path);
    for my $row (@rows) {
        printf "%.17g\n", max map { abs($row->[$_] - $model[$_][0]) / $model[$_][1] } 0 .. $#model;
    }
}
