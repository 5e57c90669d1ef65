// Hollow boxes and mirrors on a floor. Seed and Count come from the command line.
#version 3.7;
global_settings { assumed_gamma 1 }
#declare Random = seed(Seed);
camera { location <0, 14, -30> look_at 0 }
light_source { <20, 40, -20> rgb 1 }
light_source { <-30, 25, -10> rgb 0.4 }
plane { y, -1 pigment { checker rgb 0.8 rgb 0.3 } finish { reflection 0.2 } }
#for (Index, 1, Count)
  difference {
    box { -0.4, 0.4 }
    sphere { 0, 0.5 }
    cylinder { -y, y, 0.1 + 0.2 * rand(Random) }
    pigment { rgb <rand(Random), rand(Random), rand(Random)> }
    finish { reflection 0.5 * rand(Random) }
    rotate 90 * <rand(Random), rand(Random), 0>
    translate <40 * rand(Random) - 20, 6 * rand(Random), 40 * rand(Random) - 20>
  }
#end
