# Prints a pipeline in Verilog, each of whose stages combines two earlier ones.
BEGIN {
    srand(seed)
    split("+ - ^ & |", operators)
    print "module top(input clock, input [15:0] s0, output [15:0] result);"
    for (stage = 1; stage <= stages; stage++) {
        printf "reg [15:0] s%d; always @(posedge clock) if (s%d[%d]) s%d <= s%d %s s%d;\n", stage, rand() * stage,
            rand() * 16, stage, stage - 1, operators[1 + int(rand() * 5)], rand() * stage
    }
    printf "assign result = s%d;\nendmodule\n", stages
}
