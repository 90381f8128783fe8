# A script that joins the runtime's files under FOLDER into OUTPUT, each after a line "@file PATH".

file(GLOB_RECURSE paths RELATIVE ${FOLDER} ${FOLDER}/*.c ${FOLDER}/*.h)
file(WRITE ${OUTPUT} "")
foreach(path ${paths})
  file(READ ${FOLDER}/${path} text)
  file(APPEND ${OUTPUT} "@file ${path}\n${text}")
endforeach()
