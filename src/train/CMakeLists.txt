lockstep_room(train
  SOURCES agreement.cpp diagnosis.cpp drills.cpp evaluate_run.cpp journal.cpp options.cpp sharing.cpp storage.cpp
          supervisor.cpp task.cpp train.cpp trainer.cpp
  USES core data guard checkpoint ops device model comm runtime observe)
